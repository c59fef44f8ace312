//! The driver's message about a fault.

use crate::{User, assert_contains};

/// Its `write` calls the driver while the message is written. That would never return if the driver held its lock.
const PROGRAM: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>
#define CALL(name, ...) (((int (*)())dlsym(driver, #name))(__VA_ARGS__))
static void *driver, *context, *module, *kernel;
static int answered;

ssize_t write(int file, const void *bytes, size_t count) {
    int device;
    if (file == 2 && kernel) CALL(cuCtxGetDevice, &device), answered = 1;
    return syscall(SYS_write, file, bytes, count);
}

int main(void) {
    alarm(300);
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    CALL(cuInit, 0);
    CALL(cuCtxCreate_v2, &context, 0, 0);
    CALL(cuModuleLoadData, &module, ".version 8.0 .target sm_80 .address_size 64 .entry _Z3zipIJifEEvv() { trap; }");
    CALL(cuModuleGetFunction, &kernel, module, "_Z3zipIJifEEvv");
    CALL(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
    int status = CALL(cuCtxSynchronize, 0);
    printf("%d %d", status, answered);
}
"#;

#[test]
fn a_fault_is_described_with_the_driver_unlocked() {
    let user = User::new();
    user.build(PROGRAM, "program", &["-std=gnu11", "-rdynamic"]);
    let output = user.cutover(&["run", "--backend", "interp", "--", "./program"]).output().unwrap();
    assert_eq!(output.stdout, b"719 1", "{output:?}");
    assert_contains(&String::from_utf8_lossy(&output.stderr), &["cutover: kernel void zip<int, float>(): "]);
}
