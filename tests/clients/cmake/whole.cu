#include "main.cu"
#include "term.cu"
