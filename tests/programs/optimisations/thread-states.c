// after: fold dce simplify-cfg
int words(const char *text) {
  enum { BETWEEN, INSIDE } state = BETWEEN;
  for (int count = 0;; text++) {
    if (!*text) return count;
    switch (state) {
    case BETWEEN:
      if (*text != ' ') state = INSIDE, count++;
      break;
    case INSIDE:
      if (*text == ' ') state = BETWEEN;
    }
  }
}

int main(void) { return words(" one  two three") != 3; }
