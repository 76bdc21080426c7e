from dgcloud.schema.base import Section


class GoogleSettings(Section):
    project: str | None = None
    """The default is the credentials' own project."""
    bucket: str | None = None


class FirebaseSettings(GoogleSettings):
    game_loop: bool = False
    """Run the harness as an app, with the scenarios as game loops."""
    locale: str = "en"
