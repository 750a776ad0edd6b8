// What a unit gives the runner: its kernels' host functions, each callable on a word for every parameter.
#pragma once
#include <cuda_runtime.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <utility>

struct CheckForm {
    const char *name;   // of its case
    const char *label;  // a float mode, or "baseline"
    bool is_exact;
    cudaError_t (*launch)(const uint64_t *words);
};
extern const CheckForm check_forms[];  // the last has no name

// A narrow value is in the low bytes, which come first on every host that CUDA has.
template <class T> T check_from_word(uint64_t word) {
    T value;
    memcpy(&value, &word, sizeof value);
    return value;
}

template <class Result, class... Params, size_t... Place>
cudaError_t check_apply(Result (*function)(Params...), const uint64_t *words, std::index_sequence<Place...>) {
    if constexpr (std::is_void<Result>::value) {
        function(check_from_word<Params>(words[Place])...);
        return cudaGetLastError();
    } else {
        return function(check_from_word<Params>(words[Place])...);
    }
}

// A launcher's stream is the zero that follows the words.
template <class Result, class... Params> cudaError_t check_call(Result (*function)(Params...), const uint64_t *words) {
    return check_apply(function, words, std::index_sequence_for<Params...>());
}
