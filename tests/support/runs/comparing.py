"""What the tests of `compare` share."""

from dgcloud.runs.submit import Submission, submit
from dgcloud.suite.request import SuiteRequest
from tests.support.phone.scripted import ScriptedPhone


def compare(bench, *files, libraries=(), devices=("set",), gate=False, detach=False, **flags):
    request = SuiteRequest(cwd=bench.folder, models=[bench.folder / file for file in files], **flags)
    return submit(Submission(request, devices, gate, detach, libraries=libraries), bench.services)


class LibraryPhone(ScriptedPhone):
    """A side takes as many milliseconds as its library's version says."""

    def time_ms(self, device, case, role, side):
        return float(side.library) / side.scenario.num_threads
