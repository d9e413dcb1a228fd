// after: fold dce simplify-cfg
struct Stream {
  char buffer[5000];
  int start, end;
};

int pending(struct Stream *stream) { return stream->end - stream->start; }

int main(void) {
  struct Stream stream = {.start = 2, .end = 9};
  return pending(&stream) != 7;
}
