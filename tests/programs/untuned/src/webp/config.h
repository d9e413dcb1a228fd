/* With this file empty, libwebp is plain C for every compiler and processor. */
