/* Compresses with four of liblzma's threads, and checks that the result comes back. */
#include <lzma.h>
#include <stdio.h>
#include <string.h>

enum { SIZE = 400000 };

static uint8_t text[SIZE + 20], packed[SIZE], unpacked[SIZE];

int main(void) {
    for (unsigned length = 0, number = 1; length < SIZE; number = number * 69069 + 1)
        length += sprintf((char *)text + length, "word%u ", number >> 22);
    lzma_mt options = {.threads = 4, .block_size = 50000, .preset = 1, .check = LZMA_CHECK_CRC64};
    lzma_stream stream = {.next_in = text, .avail_in = SIZE, .next_out = packed, .avail_out = sizeof packed};
    lzma_ret result = lzma_stream_encoder_mt(&stream, &options);
    while (result == LZMA_OK)
        result = lzma_code(&stream, LZMA_FINISH);
    size_t size = stream.total_out, taken = 0, made = 0;
    lzma_end(&stream);
    uint64_t limit = UINT64_MAX;
    lzma_stream_buffer_decode(&limit, 0, NULL, packed, &taken, size, unpacked, &made, SIZE);
    printf("%zu bytes, %s\n", size, made == SIZE && memcmp(text, unpacked, SIZE) == 0 ? "the same" : "different");
    return result != LZMA_STREAM_END;
}
