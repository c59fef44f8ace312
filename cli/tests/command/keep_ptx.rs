//! The option that makes compilers keep their PTX. The compilers here are stand-ins that print their options.

use std::fs;

use crate::{User, fails, succeeds};

const NVRTC_ERROR_INTERNAL_ERROR: i32 = 11;

/// A library with the function `NAME`, and one more that nobody should disturb.
const COMPILER: &str = r#"
#include <stdio.h>
int NAME(void *object, int count, const char **options) {
    printf("%s:", LABEL);
    for (int i = 0; options && i < count; i++) printf(" %s", options[i] ? options[i] : "null");
    puts("");
    return (long)object + count;
}
int version(void) { return 13; }
"#;

/// Code that is linked to such a library.
const LINKED: &str = r#"
int NAME(void *, int, const char **), version(void);
int main(int count, const char **words) { return NAME((void *)100, count - 1, words + 1) < 100 || version() != 13; }
"#;

/// Opens each library that is named, and then calls its function of the given name.
const OPENER: &str = r#"
#include <dlfcn.h>
int main(int count, const char **words) {
    int (*linked[8])(int, const char **), (*opened[8])(void *, int, const char **);
    const char *options[] = {"linked", "-arch=sm_86", 0};
    for (int i = 2; i < count; i++) {
        void *library = dlopen(words[i], RTLD_NOW | (i == 2 ? RTLD_GLOBAL : RTLD_LOCAL));
        linked[i] = dlsym(library, "main");
        opened[i] = dlsym(library, words[1]);
    }
    for (int i = 2; i < count; i++)
        if (linked[i] ? linked[i](2, options) : opened[i]((void *)100, 1, options + 1) != 102) return 1;
    return opened[2](0, 2, options + 1) != 2 || opened[2](0, 1, 0) != 1 || opened[2](0, -1, options) != -1;
}
"#;

/// A library that hands out the address of a function that it imports.
const LENDER: &str = "int nvrtcCompileProgram(); void *lend(void) { return nvrtcCompileProgram; }";

/// Opens each library that is named, and calls the function that the last one lends.
const BORROWER: &str = r#"
#include <dlfcn.h>
int main(int count, const char **words) {
    void *(*lend)(void);
    for (int i = 1; i < count; i++) lend = dlsym(dlopen(words[i], RTLD_NOW), "lend");
    int (*compile)(void *, int, const char **) = lend();
    int status = compile((void *)100, 1, (const char *[]){"-arch=sm_86"});
    return status < 100 ? status : 0;
}
"#;

const PROBE: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
int main(int count, const char **words) {
    for (int i = 1; i < count; i++) {
        void *library = dlopen(words[i], RTLD_NOW | RTLD_GLOBAL);
        int by_default = dlsym(RTLD_DEFAULT, "nvrtcCompileProgram") != 0, has_error = dlerror() != 0;
        int in_program = dlsym(dlopen(0, RTLD_NOW), "nvrtcCompileProgram") != 0;
        printf("%d %d %d %d\n", library != 0, by_default, has_error, in_program);
    }
    // The driver is next after the program, but not after the library that has our `dlsym`.
    return !dlsym(RTLD_NEXT, "cuInit");
}
"#;

const ECHO: &str = r#"
#include <stdio.h>
int main(int count, const char **words) { for (int i = 0; i < count; i++) printf("[%s]", words[i]); }
"#;

fn build_compiler(user: &User, function: &str, file: &str) {
    user.build(COMPILER, file, &["-shared", &format!("-DNAME={function}"), &format!("-DLABEL=\"{file}\"")]);
}

fn run(user: &User, words: &[&str]) -> String {
    succeeds(user.cutover(&["run", "--"]).args(words))
}

#[test]
fn a_linked_compiler_is_asked_for_line_information_when_it_would_drop_its_ptx() {
    let user = User::new();
    for function in ["nvrtcCompileProgram", "__nvJitLinkCreate_12_9"] {
        build_compiler(&user, function, "./real.so");
        user.build(LINKED, "app", &[&format!("-DNAME={function}"), "./real.so"]);
        assert_eq!(run(&user, &["./app", "-arch=sm_86", "-x"]), "./real.so: -arch=sm_86 -x -Xptxas=-lineinfo\n");
    }
    assert_eq!(run(&user, &["./app", "-arch", "sm_86"]), "./real.so: -arch sm_86 -Xptxas=-lineinfo\n");
    assert_eq!(run(&user, &["./app", "-arch=sm_86", "-G"]), "./real.so: -arch=sm_86 -G\n");
    assert_eq!(run(&user, &["./app", "-arch=compute_86"]), "./real.so: -arch=compute_86\n");
}

#[test]
fn each_caller_reaches_its_own_version_of_a_compiler_and_bad_options_pass_unchanged() {
    let user = User::new();
    build_compiler(&user, "nvJitLinkCreate", "./12.so");
    build_compiler(&user, "nvJitLinkCreate", "./13.so");
    user.build(LINKED, "importer.so", &["-shared", "-DNAME=nvJitLinkCreate", "./13.so"]);
    user.build(OPENER, "app", &[]);
    let output = run(&user, &["./app", "nvJitLinkCreate", "./12.so", "./13.so", "./importer.so"]);
    let calls = [
        "./12.so: -arch=sm_86 -Xptxas=-lineinfo",
        "./13.so: -arch=sm_86 -Xptxas=-lineinfo",
        "./13.so: -arch=sm_86 -Xptxas=-lineinfo",
        "./12.so: -arch=sm_86 null",
        "./12.so:",
        "./12.so:",
    ];
    assert_eq!(output.lines().collect::<Vec<_>>(), calls);
}

#[test]
fn a_caller_that_is_not_linked_to_the_compiler_reaches_it_if_only_one_is_loaded() {
    let user = User::new();
    build_compiler(&user, "nvrtcCompileProgram", "./12.so");
    build_compiler(&user, "nvrtcCompileProgram", "./13.so");
    user.build(LENDER, "lender.so", &["-shared", "./13.so"]);
    user.build(BORROWER, "app", &[]);
    assert_eq!(run(&user, &["./app", "./lender.so"]), "./13.so: -arch=sm_86 -Xptxas=-lineinfo\n");
    fails(&mut user.cutover(&["run", "./app", "./12.so", "./lender.so"]), NVRTC_ERROR_INTERNAL_ERROR, &[]);
}

#[test]
fn a_probe_finds_a_compiler_only_where_there_is_one() {
    let user = User::new();
    build_compiler(&user, "nvrtcCompileProgram", "./real.so");
    user.build(PROBE, "probe", &[]);
    assert_eq!(run(&user, &["./probe", "./libnvrtc.so.13", "./real.so"]), "0 0 1 0\n1 1 0 1\n");
}

#[test]
fn assemblers_are_asked_for_line_information_and_other_programs_are_left_alone() {
    let user = User::new();
    user.build(ECHO, "echo", &[]);
    for (words, expected) in [
        (&["./ptxas", "a b.ptx", ""][..], "[./ptxas][a b.ptx][][-lineinfo]"),
        (&["./ptxas", "-g", "k.ptx"], "[./ptxas][-g][k.ptx]"),
        (&["./ptxas-new", "-lineinfo", "-suppress-debug-info", "k.ptx"], "[./ptxas-new][-lineinfo][k.ptx]"),
        (&["./nvlink", "-dlto", "k.o"], "[./nvlink][-dlto][k.o][-Xptxas=-lineinfo]"),
        (&["./nvlink", "k.o"], "[./nvlink][k.o]"),
        (&["./ptxassist", "-suppress-debug-info"], "[./ptxassist][-suppress-debug-info]"),
    ] {
        fs::hard_link(user.path("echo"), user.path(words[0])).unwrap();
        assert_eq!(run(&user, words), expected);
        fs::remove_file(user.path(words[0])).unwrap();
    }
}
