/* Each NAME.c here is a libFuzzer target. A comment "Links: MODULE..." names what it needs, seeds/NAME/ holds
 * its first inputs, and NAME.dict, if there is one, its tokens. */
#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
