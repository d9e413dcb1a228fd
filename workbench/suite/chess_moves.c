/* Counts the lines of play in chess on a 0x88 board. To this depth from the start, no castling,
   promotion or capture en passant can occur. */
#include <stdio.h>

enum { EMPTY, PAWN, KNIGHT, BISHOP, ROOK, QUEEN, KING, BLACK = 8, OFF_BOARD = 0x88 };

typedef struct { unsigned char from, to; } Move;

static unsigned char board[128];
static const signed char steps[7][9] = {
    [KNIGHT] = {-33, -31, -18, -14, 14, 18, 31, 33},
    [BISHOP] = {-17, -15, 15, 17},
    [ROOK] = {-16, -1, 1, 16},
    [QUEEN] = {-17, -16, -15, -1, 1, 15, 16, 17},
    [KING] = {-17, -16, -15, -1, 1, 15, 16, 17},
};

static int is_enemy(int square, int side) {
    return !(square & OFF_BOARD) && board[square] && (board[square] & BLACK) != side;
}

static int list_moves(Move *moves, int side) {
    int count = 0, ahead = side ? -16 : 16;
    for (int from = 0; from < 128; from = (from + 9) & ~8) {
        int piece = board[from] & 7;
        if (!piece || (board[from] & BLACK) != side) continue;
        if (piece == PAWN) {
            int to = from + ahead;
            if (is_enemy(to - 1, side)) moves[count++] = (Move){from, to - 1};
            if (is_enemy(to + 1, side)) moves[count++] = (Move){from, to + 1};
            if (board[to]) continue;
            moves[count++] = (Move){from, to};
            if (from / 16 == (side ? 6 : 1) && !board[to + ahead])
                moves[count++] = (Move){from, to + ahead};
        }
        for (const signed char *step = steps[piece]; *step; step++) {
            for (int to = from + *step; !(to & OFF_BOARD); to += *step) {
                if (!board[to] || is_enemy(to, side)) moves[count++] = (Move){from, to};
                if (board[to] || piece == KNIGHT || piece == KING) break;
            }
        }
    }
    return count;
}

/* A position in which the king can be taken came from an illegal move, and counts for nothing. */
static int count_lines(int side, int depth) {
    Move moves[128];
    int count = list_moves(moves, side), lines = 0;
    for (int i = 0; i < count; i++)
        if ((board[moves[i].to] & 7) == KING) return 0;
    if (depth == 0) return 1;
    for (int i = 0; i < count; i++) {
        Move move = moves[i];
        int taken = board[move.to];
        board[move.to] = board[move.from];
        board[move.from] = EMPTY;
        lines += count_lines(side ^ BLACK, depth - 1);
        board[move.from] = board[move.to];
        board[move.to] = taken;
    }
    return lines;
}

int main(void) {
    static const int rank[8] = {ROOK, KNIGHT, BISHOP, QUEEN, KING, BISHOP, KNIGHT, ROOK};
    for (int file = 0; file < 8; file++) {
        board[file] = rank[file];
        board[16 + file] = PAWN;
        board[96 + file] = PAWN | BLACK;
        board[112 + file] = rank[file] | BLACK;
    }
    for (int depth = 1; depth <= 3; depth++) printf("depth %d: %d\n", depth, count_lines(0, depth));
}
