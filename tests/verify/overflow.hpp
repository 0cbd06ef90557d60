#pragma once

/// Of the arrays, of 48 KiB and 64 MiB, only the byte furthest from the stack's top is used.
enum class Overflow { large_array, huge_array, recursion };

/// Runs a block of 64 threads, of which one needs more stack than it has.
void overflow_stack(Overflow how, unsigned thread);
