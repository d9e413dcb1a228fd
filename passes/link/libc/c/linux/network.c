/* Sockets and addresses. The calls are made, for the sandbox to refuse by name. Programs often have
   functions with names such as `send`, so each gives way to the program's. */
#include "system_call.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WEAK __attribute__((weak))

WEAK int socket(int family, int type, int protocol) { return CALL(SYS_socket, family, type, protocol); }
WEAK int socketpair(int family, int type, int protocol, int ends[2]) { return CALL(SYS_socketpair, family, type, protocol, ends); }
WEAK int bind(int file, const struct sockaddr *address, socklen_t size) { return CALL(SYS_bind, file, address, size); }
WEAK int connect(int file, const struct sockaddr *address, socklen_t size) { return WAIT(SYS_connect, file, address, size); }
WEAK int listen(int file, int queue) { return CALL(SYS_listen, file, queue); }
WEAK int accept(int file, struct sockaddr *address, socklen_t *size) { return WAIT(SYS_accept, file, address, size); }
WEAK int shutdown(int file, int how) { return CALL(SYS_shutdown, file, how); }
WEAK int getsockname(int file, struct sockaddr *address, socklen_t *size) { return CALL(SYS_getsockname, file, address, size); }
WEAK int getpeername(int file, struct sockaddr *address, socklen_t *size) { return CALL(SYS_getpeername, file, address, size); }
WEAK int getsockopt(int file, int level, int name, void *value, socklen_t *size) { return CALL(SYS_getsockopt, file, level, name, value, size); }
WEAK int setsockopt(int file, int level, int name, const void *value, socklen_t size) { return CALL(SYS_setsockopt, file, level, name, value, size); }
WEAK ssize_t send(int file, const void *bytes, size_t count, int flags) { return WAIT(SYS_sendto, file, bytes, count, flags); }
WEAK ssize_t recv(int file, void *bytes, size_t count, int flags) { return WAIT(SYS_recvfrom, file, bytes, count, flags); }

WEAK ssize_t sendto(int file, const void *bytes, size_t count, int flags, const struct sockaddr *address, socklen_t size) {
    return WAIT(SYS_sendto, file, bytes, count, flags, address, size);
}

WEAK ssize_t recvfrom(int file, void *bytes, size_t count, int flags, struct sockaddr *address, socklen_t *size) {
    return WAIT(SYS_recvfrom, file, bytes, count, flags, address, size);
}

WEAK uint16_t (htons)(uint16_t value) { return htons(value); }
WEAK uint16_t (ntohs)(uint16_t value) { return ntohs(value); }
WEAK uint32_t (htonl)(uint32_t value) { return htonl(value); }
WEAK uint32_t (ntohl)(uint32_t value) { return ntohl(value); }

/* Up to four numbers as C writes them, of which the last fills all the bytes that are left. */
WEAK int inet_aton(const char *text, struct in_addr *address) {
    uint32_t value = 0;
    for (int bits = 32;; bits -= 8) {
        char *end;
        unsigned long long part = strtoull(text, &end, 0);
        int is_last = !*end || *end == ' ' || (*end >= '\t' && *end <= '\r');
        if (*text < '0' || *text > '9' || (!is_last && (*end != '.' || bits == 8)) || part >> (is_last ? bits : 8))
            return 0;
        value |= is_last ? part : part << (bits - 8);
        if (is_last)
            break;
        text = end + 1;
    }
    if (address)
        address->s_addr = htonl(value);
    return 1;
}

WEAK in_addr_t inet_addr(const char *text) {
    struct in_addr address;
    return inet_aton(text, &address) ? address.s_addr : INADDR_NONE;
}

WEAK const char *inet_ntop(int family, const void *address, char *text, socklen_t size) {
    const unsigned char *bytes = address;
    if (family != AF_INET)
        return errno = EAFNOSUPPORT, NULL;
    return (socklen_t)snprintf(text, size, "%d.%d.%d.%d", bytes[0], bytes[1], bytes[2], bytes[3]) < size ? text : (errno = ENOSPC, NULL);
}

WEAK char *inet_ntoa(struct in_addr address) {
    static char text[INET_ADDRSTRLEN];
    inet_ntop(AF_INET, &address, text, sizeof text);
    return text;
}

/* This takes only the form that `inet_ntop` gives. */
WEAK int inet_pton(int family, const char *text, void *result) {
    struct in_addr address;
    char usual[INET_ADDRSTRLEN];
    if (family != AF_INET)
        return __checked(-EAFNOSUPPORT);
    if (!inet_aton(text, &address) || strcmp(text, inet_ntop(AF_INET, &address, usual, sizeof usual)) != 0)
        return 0;
    memcpy(result, &address, sizeof address);
    return 1;
}

WEAK int h_errno;

WEAK struct hostent *gethostbyname(const char *name) { return (void)name, h_errno = NO_RECOVERY, NULL; }
WEAK struct hostent *gethostbyaddr(const void *address, socklen_t size, int family) { return (void)size, (void)family, gethostbyname(address); }
WEAK struct servent *getservbyname(const char *name, const char *protocol) { return (void)name, (void)protocol, NULL; }
WEAK struct protoent *getprotobyname(const char *name) { return (void)name, NULL; }
WEAK void endservent(void) {}
WEAK void endprotoent(void) {}
WEAK void freeaddrinfo(struct addrinfo *list) { (void)list; }
WEAK const char *gai_strerror(int error) { return (void)error, "There is no network"; }

WEAK int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **list) {
    return (void)host, (void)service, (void)hints, (void)list, EAI_FAIL;
}

WEAK int getnameinfo(const struct sockaddr *address, socklen_t size, char *host, socklen_t host_size, char *service, socklen_t service_size, int flags) {
    return (void)address, (void)size, (void)host, (void)host_size, (void)service, (void)service_size, (void)flags, EAI_FAIL;
}
