"""Runs clang-tidy as build actions, so that only files whose inputs changed are linted again."""

load("@system//:compiler.bzl", "GCC_FOLDER")

# The build's library and macros. Some of its warnings only GCC knows.
_CLANG_FLAGS = ["--gcc-install-dir=" + GCC_FOLDER, "-DNDEBUG", "-Wno-unknown-warning-option"]

def _clang_tidy(target, ctx):
    if CcInfo not in target or not hasattr(ctx.rule.attr, "srcs"):
        return []
    context = target[CcInfo].compilation_context
    flags = ctx.fragments.cpp.cxxopts + ctx.rule.attr.copts + _CLANG_FLAGS
    flags = [flag for flag in flags if flag != "-fopenmp"]
    flags += ["-D" + define for define in context.defines.to_list() + context.local_defines.to_list()]
    flags += ["-iquote" + folder for folder in context.quote_includes.to_list()]
    flags += ["-isystem" + folder for folder in context.system_includes.to_list()]
    stamps = []
    for source in ctx.rule.files.srcs:
        if source.is_source and source.extension == "cc":
            stamp = ctx.actions.declare_file("%s.tidy/%s" % (ctx.label.name, source.short_path))
            ctx.actions.run_shell(
                inputs = depset([source, ctx.file._config], transitive = [context.headers]),
                outputs = [stamp],
                command = 'clang-tidy-22 --quiet "$@" >{0} 2>&1 || {{ cat {0}; exit 1; }}'.format(stamp.path),
                arguments = ["--config-file=" + ctx.file._config.path, source.path, "--"] + flags,
                mnemonic = "ClangTidy",
                progress_message = "Linting " + source.short_path,
                use_default_shell_env = True,
            )
            stamps.append(stamp)
    return [OutputGroupInfo(clang_tidy = depset(stamps))]

clang_tidy = aspect(
    implementation = _clang_tidy,
    attrs = {"_config": attr.label(default = "//:.clang-tidy", allow_single_file = True)},
    fragments = ["cpp"],
)
