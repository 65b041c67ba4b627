/* stack.h: the stacks of tasks. Only lib/task and the main() of a daemon include this. */
#pragma once

#include "lib/base/macro.h"

/* This is address space and not memory: a task pays only for the pages that it touches. */
#define STACK_SIZE (512 * KIB)

/* Returns the lowest address of a stack that has a guard below it, or NULL. */
char *stack_acquire(void);
/* Accepts NULL. */
void stack_release(char *stack);

/* For a daemon that starts a task for each request. From now on a stack stays mapped for a second or two
 * after its task has ended, and the next task saves the system calls and the page faults. */
int stacks_keep_warm(void);
