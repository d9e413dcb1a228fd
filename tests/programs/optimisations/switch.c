// after: fold dce simplify-cfg
int is_vowel(int letter) {
  switch (letter) {
  case 'a': case 'e': case 'i': case 'o': case 'u': return 1;
  }
  return 0;
}

int days(int month) {
  switch (month) {
  case 1: return 31;
  case 2: return 28;
  case 4: case 6: return 30;
  case 7: return 31;
  }
  return 0;
}

int main(void) { return !is_vowel('o') || is_vowel('p') || is_vowel(0) || days(6) != 30 || days(3) || days(8); }
