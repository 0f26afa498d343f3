"""Finds the CUDA toolkit and compiles kernels with it. The project builds without one."""

_LIBRARY = """
package(default_visibility = ["//visibility:public"])

cc_library(
    name = "headers",
    hdrs = glob(["include/**"], allow_empty = True),
    includes = ["include"],
)

cc_library(
    name = "cuda",
    linkopts = %r,
    deps = [":headers"],
)
"""

def _find_toolkit(ctx):
    nvcc = ctx.which("nvcc")
    roots = [ctx.getenv("CUDA_HOME")] if ctx.getenv("CUDA_HOME") else ["/usr/local/cuda"] + ([nvcc.realpath.dirname.dirname] if nvcc else [])
    for root in [ctx.path(each) for each in roots]:
        has_cudnn = root.get_child("include/cudnn.h").exists or ctx.path("/usr/include/cudnn.h").exists or ctx.path("/usr/include/x86_64-linux-gnu/cudnn.h").exists
        if root.get_child("bin/nvcc").exists and root.get_child("include/cublasLt.h").exists and has_cudnn:
            return root
    return None

def _find_host_compiler(ctx):
    """nvcc 13.0 refuses any GCC after 15. This one compiles only the code that launches kernels."""
    found = [ctx.which("g++-%d" % version) for version in (15, 14, 13, 12)]
    return str(([path for path in found if path] + ["g++"])[0])

def _cuda_toolkit(ctx):
    root = _find_toolkit(ctx)
    flags = []
    if root:
        ctx.symlink(root.get_child("include"), "include")
        flags = ["-L%s/lib64" % root, "-Wl,-rpath,%s/lib64" % root, "-lcudart_static", "-lcublasLt", "-lcudnn", "-ldl"]
    ctx.file("BUILD.bazel", _LIBRARY % flags)
    ctx.file("found.bzl", "CUDA_FOUND = %r\nNVCC = %r\n" % (root != None, ["%s/bin/nvcc" % root, "-ccbin", _find_host_compiler(ctx)]))

cuda_toolkit = repository_rule(
    doc = "The toolkit in CUDA_HOME, /usr/local/cuda or around the nvcc on PATH, if it has cuBLAS and cuDNN.",
    implementation = _cuda_toolkit,
    configure = True,
    local = True,
)

_NVCC_FLAGS = [
    # The newest that nvcc 13.0 has, so the headers that kernels include keep to it.
    "-std=c++20",
    "-O3",
    "--ftz=true",
    "--expt-relaxed-constexpr",
    "--Werror=all-warnings",
    "-Xcompiler=-fPIC,-fvisibility=hidden",
    "-gencode=arch=compute_80,code=sm_80",
    "-gencode=arch=compute_90,code=[sm_90,compute_90]",
    "-I.",
]

def _cuda_objects(ctx):
    headers = depset(ctx.files.hdrs, transitive = [dep[CcInfo].compilation_context.headers for dep in ctx.attr.deps])
    objects = []
    for source in ctx.files.srcs:
        objects.append(ctx.actions.declare_file(source.basename + ".pic.o"))
        ctx.actions.run(
            executable = ctx.attr.nvcc[0],
            arguments = ctx.attr.nvcc[1:] + _NVCC_FLAGS + ["-c", source.path, "-o", objects[-1].path],
            inputs = depset([source], transitive = [headers]),
            outputs = objects[-1:],
            mnemonic = "Nvcc",
            progress_message = "Compiling " + source.short_path,
            use_default_shell_env = True,
        )
    return [DefaultInfo(files = depset(objects))]

cuda_objects = rule(
    doc = "Object files for Ampere and Hopper, with PTX for later GPUs.",
    implementation = _cuda_objects,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),
        "hdrs": attr.label_list(allow_files = True),
        "nvcc": attr.string_list(mandatory = True, doc = "The command."),
        "srcs": attr.label_list(allow_files = [".cu"]),
    },
)
