"""Android 10's own VM, ART, as a stand-in phone. Debian 11 is the one release with ART and libcore of one Android."""
