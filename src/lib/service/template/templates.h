/* templates.h: the templates that a caller can change: their organization's, or the shared ones if they act
 * for the operator. These are the rows of custom_templates. The stock templates, which come with the node,
 * are only in the catalog (catalog.h).
 *
 * A template is a name with settings. Its contents come from builds (builds.h), and each build that has
 * succeeded is a release that never changes (releases.h). */
#pragma once

#include "lib/service/service.h"

/* For queries: the organization whose templates the caller may change, or NULL for the shared ones. */
static inline const char *template_scope(const Caller *caller) {
        return caller->manages_shared ? NULL : organization_of(caller);
}

bool is_template_name(const char *name);

/* Finds a template in the caller's scope, by its name or by the 32 hex digits of its ID. */
int template_load(Caller *caller, const char *name, json_t **row);

/* The same, but it creates a template that is missing, and then returns 1. With no name, it always creates
 * one, which is named after its ID. */
int template_ensure(Caller *caller, const char *name, json_t **row);

/* A member that is NULL leaves its setting as it is. The network policy is normalized in place. */
typedef struct TemplateSettings {
        const char *description;
        json_t *idle_policy, *network_policy; /* The defaults for the template's sandboxes. */
} TemplateSettings;

/* Both give the template's entry in the catalog. */
int template_create(Caller *caller, const char *name, const TemplateSettings *settings, json_t **entry);
int template_update(Caller *caller, const char *name, const TemplateSettings *settings, json_t **entry);

/* Deletes its builds too. Sandboxes that were made from it keep running. */
int template_delete(Caller *caller, const char *name);
