/* Decides whether a link that a sandbox made could lead out of the local folder that it is downloaded to. */
#pragma once

#include "sandboxctl/folders/node.h"

/* top_fd is that folder, with the download's files and folders already in it. links are all of the download's
 * links, sorted, whether or not they have been created, so their order has no effect on the answer.
 *
 * A link may lead out if its target is absolute, climbs above the top, or passes through another link that
 * may lead out, be it one of the download's or one that was there before. It also may if ".." comes after
 * anything but a real folder, because a later download could change where that goes. A link that dangles or
 * loops inside the folder does not lead out. */
bool link_may_lead_out(int top_fd, const Nodes *links, const Node *link);
