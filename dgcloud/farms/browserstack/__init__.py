"""BrowserStack App Automate, over its Espresso v2 API. One of our jobs is a build, with a session for each device."""
