// after: fold dce simplify-cfg rotate-loops fold dce simplify-cfg
void clear(int *numbers, int count) {
  for (int i = 0; i < count; i++) numbers[i] = 0;
}

int main(void) {
  int numbers[] = {1, 2, 3};
  clear(numbers, 2);
  return numbers[0] + numbers[1] + numbers[2] != 3;
}
