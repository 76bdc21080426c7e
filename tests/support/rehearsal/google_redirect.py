"""google-auth accepts only Google's own hosts for two kinds of sign-in. This sends those requests to a rehearsal.

As a script, `google_redirect.py URL ARGUMENTS...` runs dgcloud so. It imports nothing from the tests, and so works
in an environment that has only dgcloud.
"""

import re
import sys

from dgcloud.farms.google.credentials import GoogleCredentials

_SIGN_IN_HOSTS = re.compile(r"^https://(oauth2|iamcredentials)\.googleapis\.com(?=/)")
_request = GoogleCredentials._request


def request_to(rehearsal_url):
    """A replacement for `GoogleCredentials._request`."""

    def request(self, url, *arguments, **options):
        return _request(self, _SIGN_IN_HOSTS.sub(rehearsal_url, url), *arguments, **options)

    return request


if __name__ == "__main__":
    from dgcloud.cli.main import main

    GoogleCredentials._request = request_to(sys.argv.pop(1))
    main()
