/* suspension.h: suspending, resuming and deleting an organization. The caller must be authorized as the
 * operator. src/schema/organizations.sql explains what each of these does to the organization's rows. */
#pragma once

#include "lib/service/service.h"

/* Returns once the organization's keys and tokens are refused, its open requests have been ended, and its
 * guests are frozen. The workers go on to save those. It may be repeated, and then waits again. */
int organization_suspend(Caller *caller, const Uuid *id);

/* Its keys and tokens work again. Its sandboxes stay suspended until something wakes them. */
int organization_resume(Caller *caller, const Uuid *id);

/* Suspends the organization for good, and has the workers remove all that it holds. Its row goes last.
 * Without may_erase, it fails if the organization has sandboxes, volumes or templates. */
int organization_begin_deletion(Caller *caller, const Uuid *id, bool may_erase);
