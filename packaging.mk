# What a distribution adds: manual pages, completion and the Debian packages.
EXTRA_DIST += bootstrap
dist_doc_DATA = README docs/performance.md docs/sharing.md

include man/local.mk
include tests/packaging/local.mk

# bash-completion loads a file by the command's name.
completiondir = $(datadir)/bash-completion/completions
if HAVE_COMMANDS
dist_completion_DATA = completion/gpu-grow
completion_links = gpu-managed-add gpu-shmem-add
endif

install-completion-links:
	for link in $(completion_links); do \
	    ln -sf gpu-grow '$(DESTDIR)$(completiondir)'/$$link || exit; done

uninstall-completion-links:
	for link in $(completion_links); do rm -f '$(DESTDIR)$(completiondir)'/$$link; done

install-data-hook: install-completion-links install-man-links
uninstall-local: uninstall-completion-links uninstall-man-links

EXTRA_DIST += \
	debian/README.source \
	debian/changelog \
	debian/control \
	debian/copyright \
	debian/gpuvec-tools.install \
	debian/libgpuvec-dev.install \
	debian/libgpuvec0.install \
	debian/libgpuvec0.symbols \
	debian/not-installed \
	debian/python3-gpuvec.docs \
	debian/python3-gpuvec.install \
	debian/python3-gpuvec.links \
	debian/rules \
	debian/source/format \
	debian/source/options \
	debian/tests/commands \
	debian/tests/control \
	debian/tests/library \
	debian/tests/python

# The packages are built from the tarball, so that they show what a release would give.
deb: dist-xz
	rm -rf deb *.deb && mkdir deb && tar -C deb -xf $(distdir).tar.xz
	cd deb/$(distdir) && env -u MAKEFLAGS -u MAKELEVEL -u MFLAGS \
	    $(deb_toolkit) dpkg-buildpackage --build=binary --no-sign
	cp deb/libgpuvec0_*.deb deb/libgpuvec-dev_*.deb deb/gpuvec-tools_*.deb \
	    deb/python3-gpuvec_*.deb .

# The packages get the toolkit that configure found.
if HAVE_CUDA
deb_toolkit = NVCC='$(NVCC)' NVCCFLAGS='$(NVCCFLAGS)'
endif

clean-local: clean-deb
clean-deb:
	rm -rf deb *.deb

# The recorded interface: public types and functions, without paths, lines or the private calls.
# libgpuvec.abi follows the source. The record of the last release never changes.
abi_records = abi/libgpuvec-0.4.abi abi/libgpuvec.abi
EXTRA_DIST += $(abi_records) abi/padding.ignore abi/private.ignore
shared_library = lib/.libs/libgpuvec.so
# With --headers-dir, abidw would take a private header of the same name for a public one.
abi_headers = gpuvec.h gpuvec/dict.h gpuvec/embedding.h gpuvec/sink.h
describe_abi = abidw --no-architecture --no-comp-dir-path --no-corpus-path --no-elf-needed \
	--no-show-locs --drop-undefined-syms --exported-interfaces-only --type-id-style hash \
	$(abi_headers:%=--header-file $(srcdir)/lib/include/%) --drop-private-types \
	--suppressions $(srcdir)/abi/private.ignore $(shared_library)
CLEANFILES += built.abi

# Additions pass. Anything else that a program built earlier could notice fails.
check-abi: lib/libgpuvec.la
	$(describe_abi) --out-file built.abi
	for record in $(abi_records); do \
	    abidiff --no-added-syms --suppressions $(srcdir)/abi/padding.ignore \
	        $(srcdir)/$$record built.abi || exit; done

update-abi: lib/libgpuvec.la
	$(describe_abi) --out-file $(srcdir)/abi/libgpuvec.abi
	cd $(srcdir) && dpkg-gensymbols -q -c0 -t -plibgpuvec0 -v$(VERSION) \
	    -e'$(abs_builddir)/$(shared_library)' -Odebian/libgpuvec0.symbols

.PHONY: check-abi clean-deb deb install-completion-links uninstall-completion-links update-abi
