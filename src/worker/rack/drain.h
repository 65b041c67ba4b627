/* drain.h: emptying a node that the operator has asked to drain. It stops at the first failure, and leaves
 * the reason in the node's row. */
#pragma once

#include "worker/worker.h"

int drain_start(Worker *worker);
