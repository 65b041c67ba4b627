/* wizard.c: the questions of the set-up. Each page turns its answers into settings, which must pass the
 * validator before the next is shown. Nothing is changed before the last. */
#include "firstboot/console/console.h"
#include "firstboot/firstboot.h"
#include "lib/node/blockdev.h"
#include "lib/node/disk.h"
#include "lib/node/network.h"

#define LIST_HEIGHT_MAX 6

typedef struct Wizard {
        json_t *settings, *cards, *disks;
} Wizard;

typedef struct Question {
        const char *setting, *label, *fallback;
} Question;

/* What is on the page, for reading it back. */
typedef struct Inputs {
        newtComponent entries[6], list, switches[2];
} Inputs;

typedef struct Page {
        const char *title, *help;
        bool (*applies)(const Wizard *wizard);
        void (*add_choices)(const Wizard *wizard, Dialog *dialog, Inputs *inputs);
        int (*read_choices)(const Wizard *wizard, const Inputs *inputs, json_t *changes);
        int (*check)(json_t *settings, Fault *fault);
        Question questions[6];
} Page;

static void wizard_done(Wizard *wizard) {
        json_decref(wizard->settings);
        json_decref(wizard->cards);
        json_decref(wizard->disks);
}

static newtComponent add_checklist(Dialog *dialog, size_t count) {
        int height = (int) CLAMP(count, 1U, (size_t) LIST_HEIGHT_MAX);
        newtComponent list =
                newtCheckboxTree(1, dialog->row, height, count > LIST_HEIGHT_MAX ? NEWT_FLAG_SCROLL : 0);

        newtCheckboxTreeSetWidth(list, DIALOG_WIDTH - 2);
        return dialog_add(dialog, list, height + 1);
}

static void add_check(newtComponent list, const char *label, const json_t *item, bool is_checked) {
        newtCheckboxTreeAddItem(list, label, item, is_checked ? NEWT_FLAG_SELECTED : 0, NEWT_ARG_APPEND,
                                NEWT_ARG_LAST);
}

static json_t *checked_items(newtComponent list, const json_t *items, const char *key) {
        json_t *chosen = json_array();

        for_each_item(item, items)
                if (newtCheckboxTreeGetEntryValue(list, item) == '*')
                        json_array_append(chosen, field(item, key));
        return chosen;
}

static void add_cards(const Wizard *wizard, Dialog *dialog, Inputs *inputs) {
        inputs->list = add_checklist(dialog, json_array_size(wizard->cards));
        for_each_item(card, wizard->cards)
                add_check(inputs->list,
                          FORMAT("%-15s %s  %-7s  %s", field_text(card, "name"), field_text(card, "mac"),
                                 field_bool(card, "link") ? "link" : "no link", field_text(card, "driver")),
                          card,
                          array_has_text(field(wizard->settings, "interfaces"), field_text(card, "mac")));
}

static bool has_cards(const Wizard *wizard) {
        return json_array_size(wizard->cards) > 0;
}

static int read_cards(const Wizard *wizard, const Inputs *inputs, json_t *changes) {
        return json_object_set_new(changes, "interfaces", checked_items(inputs->list, wizard->cards, "mac"));
}

static bool is_system_to_be(const Wizard *wizard, const json_t *disk) {
        const char *target = field_text(wizard->settings, "install_disk");
        return target ? field_is(disk, "name", target) : field_bool(disk, "system");
}

static const char *describe_disk(const json_t *disk, const char *role, char out[128]) {
        Name size = size_in_words(field_int(disk, "size_bytes"));

        return text_format(out, 128, "%-8s %7s  %-22.22s %.26s", field_text(disk, "name"), size.text,
                           field_text_or(disk, "model", field_text_or(disk, "serial", "")),
                           role ? role : field_text_or(disk, "contents", "blank"));
}

static bool offers_install(const Wizard *wizard) {
        for_each_item(disk, wizard->disks)
                if (field_bool(disk, "system"))
                        return field_bool(disk, "removable") && json_array_size(wizard->disks) > 1;
        return json_array_size(wizard->disks) > 0;
}

static void add_targets(const Wizard *wizard, Dialog *dialog, Inputs *inputs) {
        int height = (int) MIN(json_array_size(wizard->disks), (size_t) LIST_HEIGHT_MAX);
        char label[128];

        inputs->list = dialog_add(
                dialog, newtListbox(1, dialog->row, height, NEWT_FLAG_SCROLL | NEWT_FLAG_RETURNEXIT),
                height + 1);
        for_each_item(disk, wizard->disks) {
                newtListboxAppendEntry(
                        inputs->list,
                        describe_disk(disk, field_bool(disk, "system") ? "running from it" : NULL, label),
                        disk);
                if (is_system_to_be(wizard, disk))
                        newtListboxSetCurrentByKey(inputs->list, disk);
        }
}

static int read_target(const Wizard *, const Inputs *inputs, json_t *changes) {
        const json_t *disk = newtListboxGetCurrent(inputs->list);

        return json_object_update_new(
                changes, json_pack("{ss sn}", "install_disk",
                                   field_bool(disk, "system") ? "" : field_text(disk, "name"), "pool_disks"));
}

static void add_disks(const Wizard *wizard, Dialog *dialog, Inputs *inputs) {
        const json_t *chosen = field(wizard->settings, "pool_disks");
        char label[128];

        inputs->list = add_checklist(dialog, json_array_size(wizard->disks));
        for_each_item(disk, wizard->disks) {
                bool is_system = is_system_to_be(wizard, disk);
                if (is_system || !field_bool(disk, "system"))
                        add_check(inputs->list,
                                  describe_disk(disk, is_system ? "rest of the system disk" : NULL, label),
                                  disk,
                                  chosen ? array_has_text(chosen, field_text(disk, "name")) : is_system);
        }

        const char *const switches[][2] = {
                { "mirror", "Mirror the node (RAID1), so that it survives the loss of a disk" },
                { "encrypt", tpm_exists() ? "Encrypt the state and the pool; the TPM unlocks them"
                                          : "Encrypt (needs a TPM 2.0)" },
        };
        for (size_t i = 0; i < ELEMENTSOF(switches); i++)
                inputs->switches[i] = dialog_add(
                        dialog,
                        newtCheckbox(1, dialog->row, switches[i][1],
                                     field_bool(wizard->settings, switches[i][0]) ? '*' : ' ', NULL, NULL),
                        1);
        dialog->row++;
}

/* erase and reinstall are set because the last page names all that would be erased, and asks. */
static int read_disks(const Wizard *wizard, const Inputs *inputs, json_t *changes) {
        return json_object_update_new(changes,
                                      json_pack("{so sb sb sb sb}", "pool_disks",
                                                checked_items(inputs->list, wizard->disks, "name"), "mirror",
                                                newtCheckboxGetValue(inputs->switches[0]) == '*', "encrypt",
                                                newtCheckboxGetValue(inputs->switches[1]) == '*', "erase",
                                                true, "reinstall", true));
}

static const Page pages[] = {
        { "Name",
          "The name goes into the node's certificate. Leave it empty for one made from the machine's ID. "
          "With a domain whose wildcard leads to the node, such as sandboxes.example.com, each port of a sandbox has a name "
          "of its own. Browsers and E2B's JavaScript SDK need that.",
          .questions = { { "hostname", "Host name", "" }, { "sandbox_domain", "Domain for ports", "" } } },
        { "Network cards",
          "Mark the cards to use. With none marked, every card asks for an address by DHCP. To bond two or more, give a mode: "
          "active-backup, or 802.3ad for LACP.",
          has_cards, add_cards, read_cards,
          .questions = { { "bond", "Bond mode", "" }, { "vlan", "VLAN ID", "" } } },
        { "Addresses",
          "An address is dhcp, or one with its prefix length, such as 192.0.2.10/24. Separate several with commas. With a management "
          "address, the admin API and ssh answer only there.",
          .check = network_check,
          .questions = { { "address", "Address", "dhcp" },
                         { "gateway", "Gateway", "" },
                         { "dns", "DNS servers", "" },
                         { "ntp", "NTP servers", "" },
                         { "management_address", "Management address", "" } } },
        { "System disk", "Choose the disk to install the node on.", offers_install, add_targets,
          .read_choices = read_target },
        { "Disks", "Mark the disks of the pool, where sandboxes are kept. More can be added later.",
          .add_choices = add_disks, .read_choices = read_disks, .check = setup_check },
        { "Rack",
          "To join a rack, paste what 'spacectl rack token' prints on one of its nodes. Without a token, this node stands alone.",
          .questions = { { "join_token", "Join token", "" } } },
        { "ssh", "Paste a public key to allow ssh as root. Without one, the port stays closed.",
          .questions = { { "ssh_keys", "Public key", "" } } },
};

static const char *as_typed(const json_t *value, const char *fallback, char out[4200]) {
        if (json_is_array(value))
                return json_join(value, ", ", out, 4200);
        if (json_is_number(value))
                return text_format(out, 4200, "%.10g", json_number_value(value));
        return value ? json_string_value(value) : fallback;
}

static int take_page(Wizard *wizard, const Page *page, const Inputs *inputs, Fault *fault) {
        auto_json json_t *changes = json_object(), *merged = NULL;

        int r = page->read_choices && page->read_choices(wizard, inputs, changes) < 0 ? -ENOMEM : 0;
        for (size_t i = 0; r >= 0 && page->questions[i].setting; i++)
                r = setting_put_typed(changes, setting_find(page->questions[i].setting, fault),
                                      newtEntryGetValue(inputs->entries[i]), fault);
        if (r >= 0)
                r = settings_merge(wizard->settings, changes, &merged, fault);

        /* The check gets a copy, since it also fills in what was left open. */
        auto_json json_t *copy = json_deep_copy(merged);
        if (r >= 0 && page->check)
                r = page->check(copy, fault);
        if (r < 0)
                return r;

        json_decref(wizard->settings);
        wizard->settings = TAKE_PTR(merged);
        return 0;
}

static void complain(int error, Fault *fault) {
        fault_ensure(fault, error);
        (void) dialog_ask("That will not work", fault->message, "Change it", NULL);
}

/* Returns false for Back. */
static bool run_page(Wizard *wizard, const Page *page) {
        auto_dialog Dialog dialog = {};
        Inputs inputs = {};
        char typed[4200];

        dialog_text(&dialog, page->help);
        if (page->add_choices)
                page->add_choices(wizard, &dialog, &inputs);
        for (size_t i = 0; page->questions[i].setting; i++) {
                const Question *question = &page->questions[i];
                inputs.entries[i] = dialog_entry(
                        &dialog, question->label,
                        as_typed(field(wizard->settings, question->setting), question->fallback, typed));
        }
        dialog.row += page->questions[0].setting != NULL;
        dialog_open(&dialog, page->title, "Next", "Back");

        for (Answer answer; (answer = dialog_run(&dialog, 5)) != ANSWER_SECOND && !node_is_set_up();) {
                Fault fault = {};
                if (answer == ANSWER_NONE)
                        continue;

                int r = take_page(wizard, page, &inputs, &fault);
                if (r >= 0)
                        return true;
                complain(r, &fault);
                for (size_t i = 0; page->questions[i].setting; i++)
                        if (streq(page->questions[i].setting, fault.details[0].value))
                                newtFormSetCurrent(dialog.form, inputs.entries[i]);
        }
        return false;
}

static bool confirm(const Wizard *wizard) {
        auto_json json_t *shown = json_deep_copy(wizard->settings);
        auto_buffer Buffer text = {};
        bool erases = false;
        const char *name;
        char typed[4200];
        json_t *value;

        for_each_item(disk, wizard->disks)
                if (!field_bool(disk, "system") && field(disk, "contents") &&
                    (is_system_to_be(wizard, disk) ||
                     array_has_text(field(shown, "pool_disks"), field_text(disk, "name")))) {
                        (void) buffer_printf(&text, "ERASES %s, which holds %s.\n", field_text(disk, "name"),
                                             field_text(disk, "contents"));
                        erases = true;
                }

        json_object_del(shown, "erase");
        json_object_del(shown, "reinstall");
        json_object_foreach(shown, name, value)
                (void) buffer_printf(&text, "%-20s%.50s\n", name,
                                     json_is_true(value) ? "yes" : as_typed(value, "", typed));

        /* If a disk would be erased, the default button is Back, so that Enter alone destroys nothing. */
        return erases ? dialog_ask("Ready to set up", buffer_data(&text), "Back", "Erase and set up") ==
                                ANSWER_SECOND
                      : dialog_ask("Ready to set up", buffer_data(&text), "Set up", "Back") == ANSWER_FIRST;
}

static int set_up(const Wizard *wizard, Fault *fault) {
        auto_json json_t *settings = json_deep_copy(wizard->settings);
        auto_dialog Dialog busy = {};

        dialog_busy(&busy, "Setting the node up.");
        auto_fd int lock = node_lock(fault);
        int r = lock < 0 ? lock : setup_check(settings, fault);
        if (r >= 0)
                r = setup_commit(settings, fault);
        return r < 0 ? r : setup_finish(settings, fault);
}

void wizard_run(void) {
        auto_cleanup(wizard_done) Wizard wizard = { json_object(), network_cards(), NULL };
        Fault fault = {};

        int r = disks_list(&wizard.disks, &fault);
        if (r < 0) {
                complain(r, &fault);
                return;
        }

        for (int at = 0, step = 1; at >= 0 && !node_is_set_up(); at += step) {
                if (at < (int) ELEMENTSOF(pages)) {
                        if (!pages[at].applies || pages[at].applies(&wizard))
                                step = run_page(&wizard, &pages[at]) ? 1 : -1;
                        continue;
                }

                step = -1;
                fault = (Fault) {};
                if (!confirm(&wizard))
                        continue;
                r = set_up(&wizard, &fault);
                if (r >= 0)
                        return;
                complain(r, &fault);
        }
}
