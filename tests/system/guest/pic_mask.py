"""Runs in a guest, as root: prints the mask of the first PIC. The kernel has no /dev/port to read it from."""

import ctypes
import mmap

assert ctypes.CDLL(None).ioperm(0x21, 1, 1) == 0
code = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
code.write(bytes.fromhex("31c0 e421 c3"))  # xor eax, eax; in al, 0x21; ret
print(hex(ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(code)))()))
