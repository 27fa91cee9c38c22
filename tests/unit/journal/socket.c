#include "shared/journal/socket.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "support.h"

#define PATIENCE_USEC (120 * USEC_PER_SEC)

static int journald_fd, sender_fd;
static Strv fields;

static void listen_and_connect(void) {
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", test_dir());

    cr_assert_eq(journald_connect(address.sun_path), -ENOENT);
    journald_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    cr_assert_eq(bind(journald_fd, (struct sockaddr *) &address, sizeof address), 0);
    sender_fd = journald_connect(address.sun_path);
    cr_assert_geq(sender_fd, 0);
    strv_add(&fields, "A=b=c");
}

TestSuite(journald, .init = listen_and_connect);

Test(journald, a_newline_in_a_value_does_not_begin_a_field) {
    static const char expected[] = "A=b=c\nB\n\5\0\0\0\0\0\0\0x\nC=y\n";
    char datagram[100];

    strv_add(&fields, "B=x\nC=y");
    cr_assert_eq(journald_send(sender_fd, &fields, 0), 0);
    cr_assert_eq(recv(journald_fd, datagram, sizeof datagram, 0), sizeof expected - 1);
    cr_assert_arr_eq(datagram, expected, sizeof expected - 1);
}

Test(journald, a_full_socket_ends_each_wait_at_its_deadline) {
    int r;
    while ((r = journald_send(sender_fd, &fields, 0)) == 0)
        ;
    cr_assert_eq(r, -ETIMEDOUT);
    cr_assert_eq(journald_send(sender_fd, &fields, now_usec() + 1000), -ETIMEDOUT);
    cr_assert_eq(journald_catch_up(sender_fd, now_usec() + 1000), -ETIMEDOUT);
}

Test(journald, a_socket_that_has_gone_is_an_error) {
    close_fd(&journald_fd);
    cr_assert_eq(journald_send(sender_fd, &fields, 0), -ECONNREFUSED);
}

static void *read_two(UNUSED void *unused) {
    char byte;
    for (int i = 0; i < 2; i++)
        (void) recv(journald_fd, &byte, 1, 0);
    return NULL;
}

Test(journald, it_has_caught_up_only_when_it_has_read_everything) {
    pthread_t reader;

    cr_assert_eq(journald_catch_up(sender_fd, now_usec() + 1000), -ETIMEDOUT);
    cr_assert_eq(pthread_create(&reader, NULL, read_two, NULL), 0);
    cr_assert_eq(journald_catch_up(sender_fd, now_usec() + PATIENCE_USEC), 0);
    cr_assert_eq(recv(journald_fd, &(char){ 0 }, 1, MSG_DONTWAIT), -1);
    pthread_join(reader, NULL);
}
