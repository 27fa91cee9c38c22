/* Version 0.1 does not know that a save was cut short, and may write into the half-made tree. Those writes
 * were answered, so a rollback must keep them. It sets them aside in saving/ before it undoes a folder, and
 * puts them back into the old tree at the end. Both can be repeated after a crash. */
#pragma once

#include <stdint.h>

/* Sets aside the files below this folder of files/ that have changed after that moment. It does nothing if
 * there is no such folder. */
int rescue_set_aside(int files_fd, const char *folder, uint64_t after_nsec, int saving_fd);
/* Each file takes the place of whatever the old tree has in its way. */
int rescue_put_back(int saving_fd, int files_fd);
