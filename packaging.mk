# What a distribution adds: manual pages, completion and the Debian packages.
