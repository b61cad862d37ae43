//! A SIMT emulator that runs NVIDIA PTX on the CPU.
