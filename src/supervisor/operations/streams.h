/* The pipes between the supervisor and a job: its standard input, its two outputs, and the handler's report.
 * Our ends never block. */
#pragma once

#include "supervisor/operations/operation.h"

/* inwards says that the job reads the pipe. */
int streams_open_pipe(Operation *op, bool inwards, int *ret_ours, int *ret_theirs);
/* Each creates a pipe, keeps our end in the operation, and gives the other end to the job. */
int streams_open_stdin(Operation *op, JobDraft *job);
int streams_open_report(Operation *op, JobDraft *job);

/* Writes as much of op->input as fits. Returns false once there is no more to write. */
bool streams_write_input(Operation *op);
/* Each returns 1 if it read something, 0 at the end, and -EAGAIN if there is nothing yet. */
int streams_read_output(Operation *op, Stream stream);
int streams_read_report(Operation *op);
/* Reads all that is left in the pipes of a sandbox whose processes are gone. */
void streams_drain(Operation *op);
