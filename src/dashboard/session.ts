import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Queue, Worker } from './answers.js';
import type { Live } from './live.js';
import type { Beat } from './pulse.js';

/** A change that waits for the operator's word. */
export interface Question {
  title: string;
  detail: string;
  verb: string;
  danger?: boolean;
  /** Asks for a time as well, which `act` is given. */
  asksTime?: boolean;
  /** Makes the change and says what came of it. */
  act(time: string): Promise<string>;
}

/** What all views share. */
export interface Session {
  mayAct: boolean;
  queues: Live<{ items: Queue[] }>;
  workers: Live<{ items: Worker[]; beats: Beat[] }>;
  /** Runs a task, and shows what it says or why it failed. If it gives a question, that is asked first. */
  perform(task: () => Promise<string | Question>): Promise<void>;
}

export const SessionContext = createContext<Session>(undefined as never);

export const useSession = (): Session => useContext(SessionContext);
