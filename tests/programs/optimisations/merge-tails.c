// after: fold dce simplify-cfg
void record(int *log, int is_late) {
  if (is_late) log[0] = 1, log[2] = log[3] = log[4] = 0;
  else log[1] = 2, log[2] = log[3] = log[4] = 0;
}

int main(void) {
  int log[5] = {7, 7, 7, 7, 7};
  record(log, 0);
  return log[0] + log[1] + log[2] + log[3] + log[4] != 9;
}
