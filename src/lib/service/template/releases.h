/* releases.h: releases and their tags. A release is a stock template, or a build that has succeeded. It never
 * changes, but a tag can be moved from one release of a template to another. */
#pragma once

#include "lib/service/page.h"

/* What a build puts before the name of a template, to tell it from an image. */
#define TEMPLATE_SCHEME "template://"

/* Gives the row of the view "releases" that a reference means. A reference is a template's name, alias or ID,
 * optionally followed by ":tag", or by "@sha256:" and the start of a digest. A caller that manages the shared
 * templates finds no organization's. */
int template_resolve(Caller *caller, const char *reference, json_t **release);

/* Its name, digest, manifest and defaults, from the cache. Nothing reports a change of a template to that, so
 * the caller must have the database check them, and forget the reference if they were wrong. */
int template_recall(Caller *caller, const char *reference, json_t **release);
void template_forget(Caller *caller, const char *reference);

/* Gives the name, template_id and organization_id of the template that a name or an alias means, if that has
 * a release with the tag. With no tag, any release will do. */
int release_find_template(Caller *caller, const char *name, const char *tag, json_t **row);

/* The releases of the templates that the caller can change, BY_ID. A release's "id" is its build's. */
int releases_list(Caller *caller, const PageRequest *request, PageRows *ret);

/* Moves one tag to the release, and gives that as releases_list() does. */
int release_tag(Caller *caller, const Uuid *id, const char *tag, json_t **release);

/* These take an array of tags. */
int tags_check(Caller *caller, const json_t *tags);
int tags_assign(Caller *caller, const char *build, const json_t *tags);
int tags_remove(Caller *caller, const char *template, const json_t *tags);

/* Each tag of the template with its build_id and created_at, the last assigned first. */
int tags_list(Caller *caller, const char *template, json_t **rows);
