# What a distribution adds: manual pages, completion and the Debian packages.
EXTRA_DIST += bootstrap debian/control
