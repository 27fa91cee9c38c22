/* What the unit tests share. Criterion runs each test in a process of its own. */
#pragma once

#include <criterion/criterion.h>

#include "base/alloc.h"
#include "base/json.h"

/* A new directory that is deleted when the test ends. Every call in one test returns the same. */
const char *test_dir(void);
int test_dir_fd(void);
/* Writes a file below test_dir(), with its folders. */
void test_write(const char *path, const char *content);

/* Parses JSON that is written with ' for ". */
Json *test_json(const char *text);

/* A seeded sequence, the same in every run. */
uint64_t test_random(uint64_t *state);

#define assert_contains(text, part) cr_assert(strstr(text, part), "\"%s\" lacks \"%s\"", text, part)
