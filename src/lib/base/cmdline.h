/* cmdline.h: the kernel's command line. */
#pragma once

/* The value of the last NAME=value, to be freed; or NULL. */
char *cmdline_value(const char *name);
