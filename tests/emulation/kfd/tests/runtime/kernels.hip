// Each takes an array of numbers, and runs as one thread.
#define KERNEL(name) extern "C" __global__ void name(volatile int *numbers)

KERNEL(store_one) { numbers[0] = 1; }

KERNEL(trap) { __builtin_trap(); }

KERNEL(copy_when_set) {
    while (!numbers[0]) __builtin_amdgcn_s_sleep(1);
    numbers[1] = numbers[0];
}

template <int LENGTH> __device__ void square_in_scratch(volatile int *numbers) {
    volatile int squares[LENGTH];
    for (int i = 0; i < LENGTH; i++) squares[i] = i * i;
    numbers[0] = squares[numbers[0]];
}

KERNEL(small_scratch) { square_in_scratch<64>(numbers); }

// So much that the runtime takes it back after each dispatch.
KERNEL(large_scratch) { square_in_scratch<8192>(numbers); }
