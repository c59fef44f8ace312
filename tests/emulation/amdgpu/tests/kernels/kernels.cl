// Kernels whose results the host can work out. Each takes one or more buffers.

#define ITEM __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define GLOBAL (GROUP * 128 + ITEM)
#define LOAD(address) __atomic_load_n(address, __ATOMIC_ACQUIRE)
#define ADD(address, value) __atomic_fetch_add(address, value, __ATOMIC_ACQ_REL)

static void synchronize(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

kernel void reverse(global uint *out) {
    volatile local uint shared[128];
    shared[ITEM] = GLOBAL;
    synchronize();
    out[GLOBAL] = shared[127 - ITEM];
}

kernel void reverse_without_barrier(global uint *out) {
    volatile local uint shared[128];
    shared[ITEM] = GLOBAL;
    out[GLOBAL] = shared[127 - ITEM];
}

kernel void barrier_after_exits(global uint *out) {
    if (ITEM >= 64) {
        synchronize();
        out[ITEM] = 1;
    }
}

kernel void coordinates(global uint *out) {
    uint x = GROUP * 5 + ITEM;
    uint y = __builtin_amdgcn_workgroup_id_y() * 4 + __builtin_amdgcn_workitem_id_y();
    uint z = __builtin_amdgcn_workgroup_id_z() * 7 + __builtin_amdgcn_workitem_id_z();
    ADD(&out[(z * 6 + y) * 11 + x], x | y << 8 | z << 16);
}

// The pointer is generic, and leads to scratch, LDS or global memory.
__attribute__((noinline)) static uint fibonacci(const uint *n) {
    uint smaller[2] = {*n - 1, *n - 2};
    return *n < 2 ? *n : fibonacci(smaller) + fibonacci(smaller + 1);
}

kernel void calls(global uint *out) {
    local uint shared[128];
    shared[ITEM] = out[ITEM] = ITEM % 8;
    out[ITEM] = fibonacci(ITEM % 2 ? (const uint *)&shared[ITEM] : (const uint *)&out[ITEM]);
}

#define DIVIDE(type) \
    kernel void divide_##type(global type *a, global const type *b) { a[GLOBAL] /= b[GLOBAL]; }
DIVIDE(float)
DIVIDE(double)
DIVIDE(long)

kernel void root_float(global float *a) { a[GLOBAL] = __builtin_sqrtf(a[GLOBAL]); }
kernel void root_double(global double *a) { a[GLOBAL] = __builtin_sqrt(a[GLOBAL]); }

kernel void count(global uint *total) { ADD(total, ITEM); }

// Each work-group adds one, and waits until the first word is no less than the second.
kernel void meet(global uint *words) {
    if (ITEM == 0)
        ADD(words, 1);
    while (LOAD(words) < LOAD(words + 1))
        __builtin_amdgcn_s_sleep(1);
}

kernel void trap(global uint *out) { __builtin_trap(); }
