from dgcloud.schema.base import Section


class GoogleSettings(Section):
    project: str | None = None
    """The project's id. The default is GOOGLE_CLOUD_PROJECT, CLOUDSDK_CORE_PROJECT or the credentials' own."""
    bucket: str | None = None
    """Your own Cloud Storage bucket for APKs and logs, in place of the farm's default."""


class FirebaseSettings(GoogleSettings):
    game_loop: bool = False
    """Run the harness as an app, with the scenarios as game loops."""
    locale: str = "en"
    """The devices' locale."""
