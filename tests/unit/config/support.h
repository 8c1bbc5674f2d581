/* What the tests of settings share. Each test is a process, with a scratch directory of its own. */
#pragma once

#include <criterion/criterion.h>
#include <glib.h>

#include "core/config/config.h"

extern struct hfc_config config;
extern struct hfc_error error;
extern char *scratch;

/* Makes the scratch directory the current one, and captures the log. */
void enter_scratch(void);
void leave_scratch(void);

void write_file(const char *path, const char *text);
const char *logged(void);

/* Parses options, split as a shell would, into `config`. */
int parse(const char *options);

void expect_same_settings(const char *options, const char *reference);
void expect_refusal(const char *options, const char *words);
