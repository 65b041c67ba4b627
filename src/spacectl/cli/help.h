/* help.h: what the tables of commands and options say: as help, as a manual page, and as bash's completion.
 */
#pragma once

#include "spacectl/cli/options.h"

void help_print_overview(const Command *commands);
void help_print_command(const Command *command);
void help_print_manual(const Command *commands);
void help_print_completion(const Command *commands);
