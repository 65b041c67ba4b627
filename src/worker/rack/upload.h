/* upload.h: copies directories of the pool into the rack's object store. parcel.h explains the whole path. */
#pragma once

#include "worker/rack/parcel.h"

/* Returns when the store has the directory, with its ancestors and its kit. */
int parcel_upload(Worker *worker, const char *name, Fault *fault);

/* Uploads every snapshot that only this node has, and what it has of the parcels that are damaged. It goes on
 * past a failure that concerns one of them, and stops at one that concerns the store. */
int upload_pending(Worker *worker, Fault *fault);

/* Starts the task that does so in the background. */
int uploader_start(Worker *worker);
