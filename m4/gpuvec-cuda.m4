# SPDX-License-Identifier: MIT
#
# GPUVEC_CUDA finds nvcc and the driver's headers, and chooses the architectures. It sets the
# conditional HAVE_CUDA, the variables NVCC, CUDA_GENCODE, CUDA_TEST_GENCODE, CUDA_CPPFLAGS and
# CUDART_LIBS, and $gpuvec_kernels for the summary.
AC_DEFUN([GPUVEC_CUDA], [
AC_ARG_VAR([NVCC], [CUDA compiler])
AC_ARG_VAR([NVCCFLAGS], [CUDA compiler flags, such as -ccbin g++-12])
AC_ARG_WITH([cuda],
    [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@],
        [insist on the GPU back end, with the toolkit in DIR; --without-cuda builds the CPU back
         end alone @<:@default: use nvcc if there is one@:>@])],
    [], [with_cuda=check])
AC_ARG_WITH([cuda-archs],
    [AS_HELP_STRING([--with-cuda-archs=LIST],
        [build kernels only for these GPUs, as in 80,90 @<:@default: all that nvcc knows@:>@])],
    [], [with_cuda_archs=all])

dnl debuild resets PATH, so look in the toolkit's usual places too.
AS_CASE([$with_cuda],
    [no], [NVCC=],
    [yes|check], [AC_PATH_PROG([NVCC], [nvcc], [], [$PATH:${CUDA_HOME:-/usr/local/cuda}/bin:/opt/cuda/bin])],
    [AC_PATH_PROG([NVCC], [nvcc], [], [$with_cuda/bin])])

AS_IF([test -n "$NVCC"], [_GPUVEC_CUDA_TOOLKIT _GPUVEC_CUDA_ARCHS],
    [test "$with_cuda" = no], [gpuvec_kernels="none, as asked: the CPU back end alone"],
    [test "$with_cuda" = check],
        [gpuvec_kernels="none: the CPU back end alone. For the GPU, install nvcc and configure again"],
    [AC_MSG_ERROR([nvcc was not found; install the CUDA toolkit, or name it with --with-cuda=DIR])])
AM_CONDITIONAL([HAVE_CUDA], [test -n "$NVCC"])
])

AC_DEFUN([_GPUVEC_CUDA_TOOLKIT], [
AC_MSG_CHECKING([for the CUDA version])
cuda_version=`$NVCC --version | sed -n 's/.*release \(@<:@0-9.@:>@*\).*/\1/p'`
AC_MSG_RESULT([$cuda_version])
AX_COMPARE_VERSION([$cuda_version], [lt], [11.8],
    [AC_MSG_ERROR([gpuvec needs CUDA 11.8 or newer; --without-cuda builds for the CPU alone])])

AC_MSG_CHECKING([for cuda.h])
echo '#include <cuda.h>' >conftest.cu
cuda_header=`$NVCC $NVCCFLAGS -M conftest.cu 2>conftest.err |
    sed -n 's|^ *\(/.*/cuda\.h\)@<:@ \\@:>@*$|\1|p' | sed 1q`
AS_IF([test -z "$cuda_header"], [
    AC_MSG_RESULT([no])
    cat conftest.err >&2
    AC_MSG_ERROR([nvcc cannot compile; if it refuses the host compiler, name an older one, as in
NVCCFLAGS='-ccbin g++-11', or build for the CPU alone with --without-cuda])])
rm -f conftest.cu conftest.err
AC_MSG_RESULT([$cuda_header])
cuda_include=`AS_DIRNAME(["$cuda_header"])`
dnl Naming the compiler's own folder would break its #include_next.
AS_IF([test "$cuda_include" != /usr/include], [CUDA_CPPFLAGS="-isystem $cuda_include"])
AC_SUBST([CUDA_CPPFLAGS])

dnl Only tests, examples and benchmarks use the runtime. nvcc knows where it is.
cuda_folders=`$NVCC $NVCCFLAGS --dryrun conftest.o 2>&1 | sed -n 's/^#. LIBRARIES=//p' | tr -d '"' | sed '$!d'`
AC_SUBST([CUDART_LIBS], ["$cuda_folders -lcudart_static -lstdc++ -ldl -lrt -lm"])
])

AC_DEFUN([_GPUVEC_CUDA_ARCHS], [
AC_MSG_CHECKING([for which GPUs to build])
cuda_known=" `$NVCC --list-gpu-code | sed 's/^sm_//' | tr '\n' ' '`"
AS_CASE([$with_cuda_archs],
    [all|yes], [cuda_wanted="50 60 70 75 80 86 89 90 100 103 120 121"],
    [cuda_wanted=`echo "$with_cuda_archs" | sed 's/sm_//g' | tr ',; ' '\n\n\n' | sort -nu`])
cuda_archs= cuda_oldest= cuda_newest= CUDA_GENCODE=
for arch in $cuda_wanted; do
    AS_CASE([$with_cuda_archs:$cuda_known],
        [*:*" $arch "*], [],
        [all:*|yes:*], [continue],
        [AC_MSG_ERROR([this nvcc does not know sm_$arch; it knows$cuda_known])])
    cuda_archs="$cuda_archs sm_$arch"
    cuda_oldest=${cuda_oldest:-$arch}
    cuda_newest=$arch
    CUDA_GENCODE="$CUDA_GENCODE -gencode arch=compute_$arch,code=sm_$arch"
done
AS_IF([test -z "$cuda_archs"], [AC_MSG_ERROR([--with-cuda-archs names no GPU])])
AC_MSG_RESULT([$cuda_archs])

dnl The driver compiles PTX for any other GPU: the newest for later ones, the oldest for the gaps.
CUDA_GENCODE="$CUDA_GENCODE -gencode arch=compute_$cuda_newest,code=compute_$cuda_newest"
AS_IF([test "$cuda_oldest" != "$cuda_newest"],
    [CUDA_GENCODE="$CUDA_GENCODE -gencode arch=compute_$cuda_oldest,code=compute_$cuda_oldest"])
AC_SUBST([CUDA_GENCODE])

dnl Tests, examples and benchmarks get one architecture and its PTX, to build quickly.
AS_IF([test "$cuda_oldest" -lt 75], [cuda_oldest=75])
AC_SUBST([CUDA_TEST_GENCODE], ["-arch=sm_$cuda_oldest"])

gpuvec_kernels="CUDA $cuda_version for$cuda_archs, and PTX"
AC_DEFINE_UNQUOTED([GV_KERNELS_BUILT], ["$gpuvec_kernels"], [The embedded kernels, in words.])
])
