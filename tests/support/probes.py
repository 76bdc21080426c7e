"""A pre-flight that runs in the test's own process."""

from dgcloud.host.process import probe_child


class NearProbe:
    """The probe's own code and the real runtime, without the third of a second that a child process costs."""

    def __init__(self, scratch):
        self.scratch = scratch

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        pass

    def describe(self, runtime, path, method, size_bytes=None):
        return probe_child.describe(runtime, path, method)

    def xnnpack_takes(self, runtime, path, inputs):
        return probe_child.xnnpack_takes(runtime, path, inputs)

    def tokenise(self, runtime, build, files, text):
        return probe_child.tokenise(runtime, build, files, text)

    def try_workload(self, runtime, workload, blobs):
        return probe_child.try_workload(runtime, workload, blobs, self.scratch)

    def check(self, runtime, workload, blobs):
        return probe_child.check(runtime, workload, blobs, self.scratch)
