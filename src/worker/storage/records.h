/* records.h: keeps each organization's rows within its quota. src/schema/records.sql has the rules. */
#pragma once

#include "worker/worker.h"

int records_start(Worker *worker);
