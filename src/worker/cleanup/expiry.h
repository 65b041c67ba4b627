/* expiry.h: drops what has expired, at start and then every hour. */
#pragma once

#include "worker/worker.h"

int janitor_start(Worker *worker);
