# The package belongs to no one interpreter: share/gpuvec/gpuvec.py finds it beside the library, and
# pip's build (backend/) packs the same files into a wheel.
pypackagedir = $(pkglibdir)/python/gpuvec
dist_pypackage_DATA = \
	bindings/python/gpuvec/__init__.py \
	bindings/python/gpuvec/_native.pyi \
	bindings/python/gpuvec/py.typed

pycoredir = $(pypackagedir)/_core
dist_pycore_DATA = \
	bindings/python/gpuvec/_core/__init__.py \
	bindings/python/gpuvec/_core/_array.py \
	bindings/python/gpuvec/_core/_dictionary.py \
	bindings/python/gpuvec/_core/_dlpack.py \
	bindings/python/gpuvec/_core/_errors.py \
	bindings/python/gpuvec/_core/_frameworks.py \
	bindings/python/gpuvec/_core/_library.py \
	bindings/python/gpuvec/_core/_pickle.py \
	bindings/python/gpuvec/_core/_private.py \
	bindings/python/gpuvec/_core/_push.py \
	bindings/python/gpuvec/_core/_rows.py \
	bindings/python/gpuvec/_core/_sources.py \
	bindings/python/gpuvec/_core/_torch_load.py \
	bindings/python/gpuvec/_core/_types.py \
	bindings/python/gpuvec/_core/_view.py

pytorchdir = $(pypackagedir)/torch
dist_pytorch_DATA = \
	bindings/python/gpuvec/torch/__init__.py \
	bindings/python/gpuvec/torch/_cublas.py \
	bindings/python/gpuvec/torch/_embedding.py \
	bindings/python/gpuvec/torch/_gradients.py \
	bindings/python/gpuvec/torch/_growing.py \
	bindings/python/gpuvec/torch/_ids.py \
	bindings/python/gpuvec/torch/_lock.py \
	bindings/python/gpuvec/torch/_meta.py \
	bindings/python/gpuvec/torch/_optimizers.py \
	bindings/python/gpuvec/torch/_parameters.py \
	bindings/python/gpuvec/torch/_pool.py \
	bindings/python/gpuvec/torch/_portable.py \
	bindings/python/gpuvec/torch/_private.py \
	bindings/python/gpuvec/torch/_ranks.py \
	bindings/python/gpuvec/torch/_storage.py \
	bindings/python/gpuvec/torch/_view.py \
	bindings/python/gpuvec/torch/_workspace.py

pycollectiondir = $(pytorchdir)/_collection
dist_pycollection_DATA = \
	bindings/python/gpuvec/torch/_collection/__init__.py \
	bindings/python/gpuvec/torch/_collection/checkpoint.py \
	bindings/python/gpuvec/torch/_collection/exchange.py \
	bindings/python/gpuvec/torch/_collection/frozen.py \
	bindings/python/gpuvec/torch/_collection/group.py \
	bindings/python/gpuvec/torch/_collection/module.py \
	bindings/python/gpuvec/torch/_collection/optimizer.py \
	bindings/python/gpuvec/torch/_collection/owner.py \
	bindings/python/gpuvec/torch/_collection/records.py \
	bindings/python/gpuvec/torch/_collection/snapshot.py \
	bindings/python/gpuvec/torch/_collection/tables.py \
	bindings/python/gpuvec/torch/_collection/whole.py

pytransformersdir = $(pypackagedir)/transformers
dist_pytransformers_DATA = \
	bindings/python/gpuvec/transformers/__init__.py \
	bindings/python/gpuvec/transformers/_attention.py \
	bindings/python/gpuvec/transformers/_generation.py \
	bindings/python/gpuvec/transformers/_kernels.py \
	bindings/python/gpuvec/transformers/_layers.py \
	bindings/python/gpuvec/transformers/_masks.py \
	bindings/python/gpuvec/transformers/_models.py \
	bindings/python/gpuvec/transformers/_private.py \
	bindings/python/gpuvec/transformers/_tokens.py \
	bindings/python/gpuvec/transformers/_turns.py

pywarpdir = $(pypackagedir)/warp
dist_pywarp_DATA = \
	bindings/python/gpuvec/warp/__init__.py \
	bindings/python/gpuvec/warp/_arrays.py \
	bindings/python/gpuvec/warp/_private.py \
	bindings/python/gpuvec/warp/_source.py \
	bindings/python/gpuvec/warp/_storage.py

# It links nothing, so it needs no run path and is never relinked: see native.h.
pypackage_LTLIBRARIES = bindings/python/_native.la
bindings_python__native_la_LDFLAGS = -module -avoid-version -shared \
	-export-symbols-regex '^gpuvec_python_'
bindings_python__native_la_SOURCES = \
	bindings/python/native/chores.c \
	bindings/python/native/dict.c \
	bindings/python/native/dlpack.c \
	bindings/python/native/embedding.c \
	bindings/python/native/life.c \
	bindings/python/native/lock.c \
	bindings/python/native/module.c \
	bindings/python/native/native.h \
	bindings/python/native/pool.c \
	bindings/python/native/push.c \
	bindings/python/native/python.h \
	bindings/python/native/rows.c \
	bindings/python/native/streams.c

# Nothing reads the .la file, and without it libtool cannot uninstall the module.
install-data-hook: install-python
install-python:
	rm -f '$(DESTDIR)$(pypackagedir)/_native.la'

uninstall-local: uninstall-python
uninstall-python:
	rm -rf '$(DESTDIR)$(pypackagedir)/_native.so' '$(DESTDIR)$(pypackagedir)/__pycache__' \
	    '$(DESTDIR)$(pypackagedir)'/*/__pycache__ '$(DESTDIR)$(pycollectiondir)/__pycache__'

dist_examples_DATA += \
	examples/cupy-push.py \
	examples/decode-graph.py \
	examples/grains.py \
	examples/gsplat_strategies.py \
	examples/recommender.py \
	examples/shared-index.py \
	examples/sleeping-model.py \
	examples/splats.py \
	examples/triton-push.py \
	examples/workspace.py

EXTRA_DIST += \
	bindings/python/backend/gpuvec_build.py \
	docs/python-decoding.md \
	docs/python-training.md \
	docs/python-warp.md \
	docs/python-workspace.md \
	docs/python.md \
	pyproject.toml

.PHONY: install-python uninstall-python
