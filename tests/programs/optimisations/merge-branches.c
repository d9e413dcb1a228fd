// after: fold dce simplify-cfg
int digit_value(int c) {
  if (c >= '0' && c <= '9') return c - '0';
  return -1;
}

int main(void) { return digit_value('7') != 7 || digit_value('/') != -1 || digit_value(':') != -1; }
