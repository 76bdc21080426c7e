from dgcloud.schema.base import Section


class BrowserStackSettings(Section):
    project: str = "dgcloud"
    """The project to file builds under."""
