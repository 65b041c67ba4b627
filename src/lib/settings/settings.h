/* settings.h: the operator's settings, and the one validator behind the wizard, the file and the API.
 * Settings are a JSON object that holds only what differs from the defaults. A fault names its setting as
 * "field". Nothing here looks at the machine. */
#pragma once

#include "lib/base/fault.h"
#include "lib/base/json.h"

#define SETTINGS_FILE_MAX MIB

typedef enum SettingType {
        SETTING_TEXT,
        SETTING_LIST,
        SETTING_LINES, /* A list whose items may hold spaces and commas. */
        SETTING_SWITCH,
        SETTING_NUMBER,
} SettingType;

typedef enum SettingFlags {
        SETTING_NETWORK = 1 << 0,   /* A wrong value can lock the operator out. */
        SETTING_APPLIANCE = 1 << 1, /* A container takes it from its host. */
        SETTING_ONCE = 1 << 2,      /* An instruction for the set-up, which is not stored. */
        SETTING_DAEMON = 1 << 3,    /* Reaches the daemons as SPACE_<NAME>. */
        SETTING_KEEPS_CASE = 1 << 4,
        SETTING_WHOLE = 1 << 5,
} SettingFlags;

typedef struct Setting {
        const char *name;
        SettingType type;
        unsigned flags;
        const char *(*complain)(const char *value); /* NULL if the text is right. */
        double min, max;
        const char *alias;
} Setting;

/* Ends with an empty entry. */
extern const Setting settings_table[];

/* Takes any letter case, and a dash or a space for an underscore. */
const Setting *setting_find(const char *name, Fault *fault);

/* A value as it was typed, as JSON of the setting's type. A list grows if the changes have it already. */
int setting_put_typed(json_t *changes, const Setting *setting, const char *text, Fault *fault);

/* The changes on top of the base, which may be NULL. An empty value, or zero, restores the default. */
int settings_merge(const json_t *base, const json_t *changes, json_t **ret, Fault *fault);

/* The settings that have one of the flags, or that have none of them. */
json_t *settings_with(const json_t *settings, unsigned flags);
json_t *settings_without(const json_t *settings, unsigned flags);

typedef struct SettingsFile {
        json_t *settings;
        json_t *lines;    /* Where each setting stands. */
        json_t *sections; /* The MAC address of every section. */
} SettingsFile;

void settings_file_done(SettingsFile *file);
#define auto_settings_file auto_cleanup(settings_file_done)

/* Reads and validates the top of a settings file, and the sections of these MAC addresses. JSON is taken too.
 */
int settings_parse(const char *data, size_t size, const json_t *macs, SettingsFile *file, Fault *fault);

/* Puts the line before the message of a fault that names a setting. Returns FAULTED. */
int settings_file_blame(const SettingsFile *file, Fault *fault);
