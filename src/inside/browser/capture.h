/* Takes screenshots and prints PDFs. Each file is saved below dir_fd, and missing folders are created. */
#pragma once

#include "inside/browser/page.h"

/* A larger picture is cut at the right and at the bottom. */
#define SCREENSHOT_WIDTH_MAX 4096
#define SCREENSHOT_HEIGHT_MAX 16383 /* the most that WebP holds */

/* The path's ending chooses PNG, JPEG or WebP. *ret is set to an object with the picture's width and height,
 * and whether it was cut. */
int capture_screenshot(Page *page, const BrowserStep *step, int dir_fd, const char *path, Json **ret,
                       Error *err);
int capture_pdf(Page *page, const BrowserStep *step, int dir_fd, const char *path, Error *err);
