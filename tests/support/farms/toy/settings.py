from dgcloud.schema.base import Section


class ToySettings(Section):
    colour: str = "grey"
